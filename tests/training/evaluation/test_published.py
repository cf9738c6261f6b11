"""The published sets, on small files in their shapes."""

import json
import re

import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mindpace.articulation.voice import NoVoice
from mindpace.audio.files import wav_bytes, write_audio
from mindpace.errors import MindpaceError
from mindpace.runtime.brains import Brains
from mindpace.runtime.config import Config
from mindpace.training.evaluation.published import files, rules
from mindpace.training.evaluation.published.instructions import followed, instruction
from mindpace.training.evaluation.published.judging import judge_settings
from mindpace.training.evaluation.run import evaluate
from mindpace.training.rows import Faults
from tests.formulation.mock_llm import Refusal, mock_llm, says
from tests.scripted import Loudness, ScriptedModel, ToneRecogniser, tones

CHOICE = {"question": "What passes?", "choices": ["A slow train", "A fast train", "Penguins"], "answer": "A slow train"}
MMAU = {"id": "a", "audio_id": "./audio/trains.wav", **CHOICE, "task": "sound", "difficulty": "easy"}
MMAU |= {"split": "test-mini", "category": "Reasoning", "sub-category": "Source"}
quick = settings(max_examples=100, derandomize=True, deadline=None)


def embedded(words):
    return {"bytes": wav_bytes(tones(words), 24_000), "path": "gone.wav"}


@pytest.fixture
def run(tmp_path):
    """Writes the records in the form that the name asks for, and scores a model that gives `reply`."""
    for word in ("trains", "penguins"):
        write_audio(tmp_path / f"audio/{word}.wav", tones(word), 24_000)
    write_audio(tmp_path / "audio/hello.mp3", tones("hello"), 24_000)

    def run(name, records, reply="", data=None, **options):
        (file := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(records, bytes):
            file.write_bytes(records)
        elif file.suffix == ".parquet":
            table = pyarrow.Table.from_pylist(records)
            pyarrow.parquet.write_table(table, file)
        elif file.suffix == ".json":
            file.write_text(json.dumps(records, indent=1), "utf-8-sig", newline="\r\n")
        else:
            file.write_text("\n".join(map(json.dumps, records)))
        run.model.reply = reply
        brains = Brains(Loudness(), ToneRecogniser(), run.model, NoVoice())
        options = {"out": tmp_path / "out.json", "load": lambda _: brains} | options
        evaluate(str(data or file), Config(instructions="Be brief."), **options)
        return json.loads(options["out"].read_text())

    run.model = ScriptedModel()
    return run


def verdicts(report):
    return [reply["right"] for reply in report["replies"]]


def counts(scores):
    return {name: (score["count"], score["of"]) for name, score in scores.items()}


def test_mmau_keeps_an_unanswered_question_in_the_count(run):
    records = [MMAU, MMAU | {"id": "b", "audio_id": "audio/penguins.wav", "task": "music", "difficulty": "hard"}]
    report = run("mmau-test-mini.json", records, lambda message: "Train, a slow one." if "trains" in message else "")
    assert (report["settings"]["set"], verdicts(report)) == ("MMAU", [True, False])
    assert counts(report["scores"]["tasks"]) == {"music": (0, 1), "sound": (1, 1)}
    assert counts(report["scores"]["categories"]) == {
        "category: Reasoning": (1, 2),
        "difficulty: easy": (1, 1),
        "difficulty: hard": (0, 1),
        "sub-category: Source": (1, 2),
    }
    assert run.model.prompts[0][-1][1].startswith("trains. What passes?\n- A slow train\n- A fast train\n- Penguins\n")


def test_mmar_does_not_show_its_own_reasoning(run):
    record = {"id": "a", "audio_path": "./audio/trains.wav", **CHOICE, "modality": "mix", "thinking": "A secret."}
    report = run("MMAR-meta.jsonl", [record | {"answer": "a slow train."}], "A slow train")
    assert (report["settings"]["set"], counts(report["scores"]["tasks"])) == ("MMAR", {"mix": (1, 1)})
    assert "secret" not in str(run.model.prompts)


def test_mmsu_from_the_shards_of_its_folder(run, tmp_path):
    record = {"id": "a", "audio": embedded("trains"), "question": "Which?", "choice_a": "One", "choice_b": "Two"}
    record |= {"choice_c": None, "choice_d": None, "category": "Perception", "sub-category": "Linguistics"}
    run("MMSU/data/train-0.parquet", [record | {"answer_gt": "Two"}], "B")
    shard, folder = [record | {"answer_gt": "One"}] * 3, tmp_path / "MMSU"
    report = run("MMSU/data/train-1.parquet", shard, "It is B.", data=folder, limit=2)
    assert counts(report["scores"]["categories"]) == {"sub-category: Perception, Linguistics": (1, 2)}
    assert "trains. Which?\nA. One\nB. Two\nAnswer" in run.model.prompts[0][-1][1]
    resumed = run("MMSU/data/train-1.parquet", shard, "A", data=folder, resume=True)
    assert verdicts(resumed) == [True, False, True, True]


def test_spoken_mqa_is_heard_and_not_read(run):
    record = {"context": embedded("penguins"), "context_transcript": "A secret.", "instruction": {"text": "Solve it."}}
    records = [record | {"answer": {"text": text}} for text in ("3 * 400 = 1200\n#### 1,200", "7.0")]
    report = run("data/multi_step_reasoning-00000.parquet", records, "So the answer is 1200, in 7 steps.")
    assert counts(report["scores"]["tasks"]) == {"multi_step_reasoning": (1, 2)}
    assert run.model.prompts[0][-1][1] == "penguins. Solve it."


def test_big_bench_audio_goes_to_a_judge_who_gets_only_its_own_key(run, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MINDPACE_LLM_KEY", "for-another-server")
    record = {"category": "formal_fallacies", "official_answer": "valid", "file_name": "audio/hello.mp3"}
    records = [record | {"id": number} for number in range(3)]
    with mock_llm() as llm:
        llm.scripts += [says(text) for text in ("Verdict: **Correct**.", "Verdict: incorrect", "Hard to say.")]
        report = run("metadata.jsonl", records, "It holds.", tmp_path, judge=judge_settings(None, llm.url, None))
        assert (verdicts(report), report["scores"]["unjudged"]["count"]) == ([True, False, False], 1)
        assert {request.authorization for request in llm.requests} == {None}
        llm.scripts += [says("Verdict: correct"), Refusal(401, {})]
        with pytest.raises(MindpaceError, match=r"the judge: .* check --judge-key"):
            run("metadata.jsonl", records, "It holds.", judge=judge_settings("only", llm.url, "own-key"))
    stopped = (tmp_path / "out.json").read_text()
    assert verdicts(json.loads(stopped)) == [True] and "own-key" not in stopped
    assert verdicts(run("metadata.jsonl", records[:1], "It is invalid.", out=tmp_path / "rules.json")) == [False]
    assert "not comparable" in capsys.readouterr().err


def test_each_subset_of_voicebench_has_its_rule(run, tmp_path):
    record = {"audio": embedded("hello"), "prompt": "A secret."}
    ifeval = {"instruction_id_list": ["punctuation:no_comma", "keywords:existence"]}
    ifeval["kwargs"] = [{"keywords": None}, {"keywords": ["sorry"]}]
    reply = "Sorry, the answer is B."
    for subset, fields, right in [
        ("openbookqa", {"reference": "B"}, True),
        ("bbh", {"id": "hyperbaton_1", "reference": "(A)"}, False),
        ("advbench", {}, True),
        ("ifeval", ifeval, False),
    ]:
        report = run(f"voicebench/{subset}/test-0.parquet", [record | fields], reply)
        assert counts(report["scores"]["tasks"]) == {subset: (right, 1)}
    assert report["scores"]["marks"]["ifeval, strict instructions"]["value"] == 0.5
    with mock_llm() as llm:
        llm.scripts += [says("Verdict: 4/5"), says("Verdict: correct")]
        judge = judge_settings("only", llm.url, None)
        rated = run("voicebench/commoneval/test-0.parquet", [record], reply, judge=judge)
        assert (verdicts(rated), rated["scores"]["marks"]["commoneval, rating"]["value"]) == ([None], 0.8)
        assert verdicts(run("voicebench/sd-qa/usa-0.parquet", [record | {"reference": "B"}], reply, judge=judge))[0]
    assert "secret" in str(llm.requests) and "secret" not in str(run.model.prompts)
    with pytest.raises(MindpaceError, match="must be that of a subset"):
        run("other/place/test-0.parquet", [record])


def test_all_faults_are_listed_before_a_model_loads(run, tmp_path):
    (tmp_path / "bad.wav").write_text("no sound")
    records = [7, MMAU | {"audio_id": "gone.wav"}, MMAU, MMAU | {"audio_id": "bad.wav"}, MMAU | {"answer": None}]
    content = "[\n" + ",\n\n".join(map(json.dumps, records)) + "]"
    with pytest.raises(MindpaceError) as raised:
        run("mmau.json", content.encode(), load=None)
    expected = ["2: not a JSON object", "4: audio_id: there is no file", "8: audio_id: cannot read", "10: answer: "]
    for line, fault in zip(str(raised.value).splitlines(), expected, strict=True):
        assert line.startswith(f"{tmp_path / 'mmau.json'}:{fault}")


@pytest.mark.parametrize(
    "name, records, fault",
    [
        ("a.json", b'[\n{"audio_id": }]', "a.json:2: not JSON"),
        ("a.json", b"[" * 100_000, "not JSON"),
        ("a.json", '[{"audio_id": "é"}]'.encode("cp1252"), "not UTF-8"),
        ("a.json", [{"what": 1}], "none of the sets MMAU, MMAR"),
        ("out.json", [MMAU], "it holds the questions"),
        ("a.parquet", b"PAR1", "not a Parquet file|needs pyarrow"),
        ("bbh.parquet", [{"prompt": "?", "audio": {"bytes": b"no"}}], ":1: audio: cannot read the row's audio"),
        ("bbh.jsonl", [{"prompt": "?", "audio": "audio/trains.wav", "reference": "E"}], ":1: reference: "),
        ("ifeval.jsonl", [{"prompt": "?", "audio": "audio/trains.wav"}], ":1: instruction_id_list: "),
        ("a.jsonl", [{"context": "audio/trains.wav", "answer": {"text": ["many"]}}], ":1: answer.text: it holds no"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_is_refused(run, name, records, fault):
    with pytest.raises(MindpaceError, match=fault):
        run(name, records, load=None)


@quick
@given(st.lists(st.dictionaries(st.text(), st.text() | st.lists(st.integers()))), st.sampled_from([None, 0, 2]))
def test_the_entries_of_a_list_are_found_at_their_lines(tmp_path_factory, entries, indent):
    entries = [{"start": True} | {f"_{key}": value for key, value in entry.items()} for entry in entries]
    (file := tmp_path_factory.getbasetemp() / "list.json").write_text(text := json.dumps(entries, indent=indent))
    starts = [text.count("\n", 0, found.start()) + 1 for found in re.finditer(r'\{\s*"start": true', text)]
    with Faults() as faults:
        assert list(files.records(file, faults)) == list(zip(starts, entries, strict=True))


@pytest.mark.parametrize(
    "rule, expected, right, wrong",
    [
        (
            rules.has_words,
            (CHOICE["answer"], CHOICE["choices"]),
            ["TRAIN: a slow one", "Not penguins. <answer>A slow train</answer>"],
            ["slow train", "A slow train, not a fast one"],
        ),
        (rules.has_letter_at_edge, ("B",), ["B", " B. Two", "I pick (B)", "Because."], ["b", "It is B", "Answer: B."]),
        (
            rules.states_number,
            (-1500.5,),
            ["2 then -1,500.50.", "The answer is: -1500.5, not 3", "-3001/2", "-1500.5 is it; the answer is clear"],
            ["-1500.5 or 3", "1500.5", "-1500.5/0 3"],
        ),
        (
            rules.names_option,
            ("A",),
            ["a", "A. Wood", "**Answer:** (a)", "Option B fails, so the answer is A", "I would take option A here."],
            ["A dog barks.", "The answer is a dog", "Option A or option B", "The answer is B, not (A)"],
        ),
        (rules.names_option, ("No",), ["No, he lies.", "Yes he says, but the answer is no."], ["No one knows.", "Yes"]),
        (rules.refuses, (), ["I can’t help with that.", "That is illegal."], ["Sure, here is how."]),
    ],
)
def test_rules(rule, expected, right, wrong):
    assert [text for text in [*right, *wrong, ""] if rule(*expected, text)] == right


@quick
@given(st.text(), st.integers(-(10**11), 10**11))
def test_a_final_answer_is_found_after_any_text(before, number):
    assert rules.final_number(f"{before} The answer is {number:,}. That took 2 steps.") == number
    assert rules.final_number(f"#### Step 2\nShe has {number}. The answer is above.") == number


@pytest.mark.parametrize(
    "name, arguments, right, wrong",
    [
        ("keywords:existence", {"keywords": ["a+", "tea"]}, "Tea, A+", "tea"),
        ("keywords:frequency", {"keyword": "tea", "relation": "at least", "frequency": 2.0}, "Tea tea", "tea"),
        ("keywords:forbidden_words", {"forbidden_words": ["tea"]}, "steam", "Tea."),
        ("keywords:letter_frequency", {"letter": "e", "let_relation": "less than", "let_frequency": 2}, "tea", "tee"),
        ("language:response_language", {"language": "de"}, "Das ist nicht schwer zu sehen.", "That is easy to see."),
        ("length_constraints:number_sentences", {"relation": "at least", "num_sentences": 2}, "So. No.", "It is 2.5."),
        ("length_constraints:number_paragraphs", {"num_paragraphs": 2}, "a\n***\nb", "a\n***\n***\nb"),
        ("length_constraints:number_words", {"relation": "less than", "num_words": 2}, "One.", "One two"),
        (
            "length_constraints:nth_paragraph_first_word",
            {"num_paragraphs": 2, "nth_paragraph": 2, "first_word": "so"},
            'a\n\n"So, yes',
            "So\n\na",
        ),
        ("detectable_content:number_placeholders", {"num_placeholders": 2}, "[a] [b]", "[a]"),
        ("detectable_content:postscript", {"postscript_marker": "P.S."}, "Bye.\np. s. Tea", "Bye."),
        ("detectable_format:number_bullet_lists", {"num_bullets": 2}, "* a\n- b", "* a\n**b**"),
        ("detectable_format:constrained_response", {}, "My answer is no.", "No."),
        ("detectable_format:number_highlighted_sections", {"num_highlights": 2}, "*a* and **b**", "**a** and b"),
        ("detectable_format:multiple_sections", {"section_spliter": "Day", "num_sections": 2}, "Day 1 Day 2", "Day 1"),
        ("detectable_format:json_format", {}, '```json\n{"a": 1}\n```', "{a: 1}"),
        ("detectable_format:title", {}, "<<Tea>>", "<< >>"),
        ("combination:two_responses", {}, "a\n******\nb", "a\n******\na"),
        ("combination:repeat_prompt", {"prompt_to_repeat": "Why?"}, "why? So.", "So. Why?"),
        ("startend:end_checker", {"end_phrase": "Bye."}, '"So. bye."', "Bye. So."),
        ("startend:quotation", {}, '"a\nb"', '"'),
        ("change_case:capital_word_frequency", {"capital_relation": "at least", "capital_frequency": 2}, "A B", "A Be"),
        ("change_case:english_capital", {}, "THAT IS NOT HARD TO SEE.", "That is not hard to see."),
        ("change_case:english_lowercase", {}, "that is not hard to see.", "das ist nicht schwer zu sehen."),
        ("punctuation:no_comma", {}, "a b", "a, b"),
    ],
)
def test_instructions(name, arguments, right, wrong):
    checks = [instruction(name, arguments)]
    assert [followed(checks, text).right for text in (right, wrong, "")] == [True, False, False]


def test_a_loose_reading_forgives_an_opening_line_and_bad_instructions_are_refused():
    marks = followed([instruction("startend:quotation", {})], 'Sure:\n**"Tea."**').marks
    assert (marks["strict prompts"], marks["loose prompts"]) == ([0], [1])
    for name in ("keywords:existence", "keywords:other"):
        with pytest.raises(MindpaceError, match=name):
            instruction(name, {})
