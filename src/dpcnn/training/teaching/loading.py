"""Loading a transformer whole, with none of its own code."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers
from safetensors import SafetensorError

from dpcnn.errors import DPCNNError
from dpcnn.pretrained.hub import fetch

_SAFELY: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}


def load_transformer(name: str) -> tuple[Any, Any, bool]:
    """The model, its tokenizer, and whether it is a fine-tuned classifier rather than a plain encoder."""
    folder = fetch(name)
    try:
        with _quiet():
            config = transformers.AutoConfig.from_pretrained(folder, **_SAFELY)
            tuned = any(kind.endswith("ForSequenceClassification") for kind in config.architectures or ())
            encoder = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not config.is_encoder_decoder
            if not (tuned or encoder):
                raise ValueError(f"it is a {config.model_type} model")
            kind = transformers.AutoModelForSequenceClassification if tuned else transformers.AutoModel
            model, report = kind.from_pretrained(
                folder,
                use_safetensors=True,
                dtype=torch.float32,
                output_loading_info=True,
                ignore_mismatched_sizes=True,  # so that they are reported below, by name
                **_SAFELY,
            )
            tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **_SAFELY)
    except (OSError, ValueError, KeyError, SafetensorError) as error:
        raise DPCNNError(
            f"The teacher {name} is not a text encoder with safetensors weights and no code of its own "
            f"({str(error).splitlines()[0][:120]}). Try sentence-transformers/all-MiniLM-L6-v2."
        ) from error
    unloaded = {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
    if needed := sorted(key for key in unloaded if tuned or not key.startswith("pooler.")):  # our head has no pooler
        raise DPCNNError(
            f"The teacher {name} would answer at random: its files lack {len(needed)} of the weights that its "
            f"config.json calls for, such as {needed[0]}. Save the whole model again, with `save_pretrained`."
        )
    return model, tokenizer, tuned


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide the loading report and its progress bar, and then give the caller's settings back."""
    settings = transformers.logging
    logger = settings.get_logger()
    level = logger.level
    logger.setLevel(settings.ERROR)
    hook = settings.set_tqdm_hook(lambda factory, args, options: factory(*args, **options | {"disable": True}))
    try:
        yield
    finally:
        settings.set_tqdm_hook(hook)
        logger.setLevel(level)
