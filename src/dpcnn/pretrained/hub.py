"""Models from Hugging Face or a local folder."""

from pathlib import Path

from dpcnn.errors import DPCNNError

_FIRST_MODULE = "0_*"  # sentence-transformers may keep the model in a subfolder, such as 0_StaticEmbedding
_DATA_FILES = ["*.json", "*.txt", "model*.safetensors", f"{_FIRST_MODULE}/model*.safetensors"]


def fetch(name: str) -> Path:
    """The folder that holds a model's weights. Only data is downloaded: no code and no pickles."""
    root = Path(name) if Path(name).is_dir() else _download(name)
    folders = [root, *sorted(root.glob(_FIRST_MODULE))]
    return next((folder for folder in folders if any(folder.glob("*.safetensors"))), root)


def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, allow_patterns=_DATA_FILES))
    except Exception as error:  # the hub, its HTTP client and its validators share no narrower base
        raise DPCNNError(
            f"Cannot fetch {name!r}: it is no local path, and Hugging Face gave {type(error).__name__}. Check the name "
            "(such as sentence-transformers/all-MiniLM-L6-v2) and the connection, or name a local folder."
        ) from error
