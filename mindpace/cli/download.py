"""`mindpace download`."""

from mindpace.cli.options import ConfigFile, Detect, Device, Hear, ModelName, Precision, RecogniserName, VoiceName


def download(
    model: ModelName = None,
    precision: Precision = None,
    hear: Hear = None,
    detect: Detect = None,
    recogniser: RecogniserName = None,
    voice: VoiceName = None,
    device: Device = None,
    config: ConfigFile = None,
) -> None:
    """Fetch and prepare the models that `serve` needs, so that it can run offline."""
    flags = {name: value for name, value in locals().items() if name != "config"}
    from mindpace.runtime.config import load_config

    settings = load_config(config, host="127.0.0.1", **flags)  # Nothing listens, so no key is needed.
    from mindpace.models import CACHE
    from mindpace.runtime.brains import load_brains

    # Loading them as the server does leaves nothing out, and shows that they work.
    load_brains(settings.without_llm_server())
    print(f"The models are ready, in {CACHE}")
