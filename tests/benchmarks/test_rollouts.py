def test_every_way_writes_tokens_and_is_set_beside_ours(tmp_path, monkeypatch, capsys):
    # Here, since they import Triton, which must first learn from the codec's tests whether to interpret.
    from mindpace.benchmarks import rollouts
    from mindpace.training.grpo.recipe import SIZES
    from mindpace.training.policy import optimise
    from tests.training.undecided import scripted_brains, undecided_checkpoint

    monkeypatch.setattr(optimise, "load_brains", scripted_brains)
    monkeypatch.setitem(SIZES, "cpu", SIZES["tiny"])
    monkeypatch.setenv("COLUMNS", "200")
    rollouts.compare(str(undecided_checkpoint(tmp_path)), questions=2, group_size=2, repeats=1, device="cpu")
    rows = [[cell.strip() for cell in line.split("│")[1:-1]] for line in capsys.readouterr().out.splitlines()]
    ours, *others = [row for row in rows if row]
    assert (ours[0], ours[3], len(others)) == ("mindpace", "1.00 (1.00 to 1.00)", 3)
    assert all(int(row[2]) > 0 for row in (ours, *others))
