import httpx2
import pytest

from stimdrive.base.errors import StimdriveError
from stimdrive.models import hub


@pytest.mark.parametrize("failure", [httpx2.ProxyError("407"), httpx2.ReadError("reset")])
def test_a_proxy_or_a_broken_download_gives_a_message(monkeypatch, failure):
    def download(*names, local_files_only=False, **settings):
        raise hub.errors.LocalEntryNotFoundError("not cached") if local_files_only else failure

    monkeypatch.setattr(hub, "snapshot_download", download)
    monkeypatch.setattr(hub, "hf_hub_download", download)
    with pytest.raises(StimdriveError, match="could not be downloaded"):
        hub.model_folder("lab/model")
    with pytest.raises(StimdriveError, match="could not be downloaded"):
        hub.hub_file("lab/model", "voice.onnx")
