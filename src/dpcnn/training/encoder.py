"""A Hugging Face text encoder, opened without running any code that came with it."""

import time
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from dpcnn.config import Config
from dpcnn.errors import DPCNNError
from dpcnn.network.pretrained import fetch
from dpcnn.training.progress import show_progress
from dpcnn.training.runtime import Runtime

_LONGEST = 256  # word pieces that an encoder reads
_PIECE_BATCH = 512
_MOST_WORK = 5e12  # pieces times layer weights in `piece_vectors`: about two minutes of one core


class NotAnEncoder(DPCNNError):
    pass


class Encoder(nn.Module):
    """`tuned` says that `model` is a classifier, and not the bare encoder."""

    def __init__(self, name: str) -> None:
        super().__init__()
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        folder = fetch(name)
        safely: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}
        try:
            config = transformers.AutoConfig.from_pretrained(folder, **safely)
            self.tuned = any(kind.endswith("ForSequenceClassification") for kind in config.architectures or ())
            if not self.tuned and (
                config.is_encoder_decoder or type(config) not in transformers.MODEL_FOR_MASKED_LM_MAPPING
            ):
                raise ValueError(f"it is a {config.model_type} model")
            kind = transformers.AutoModelForSequenceClassification if self.tuned else transformers.AutoModel
            self.model = kind.from_pretrained(folder, use_safetensors=True, dtype=torch.float32, **safely)
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **safely)
        except (OSError, ValueError, KeyError) as error:
            raise NotAnEncoder(
                f"{name} is not a text encoder with safetensors weights and no code of its own "
                f"({str(error).splitlines()[0][:120]}). Try sentence-transformers/all-MiniLM-L6-v2."
            ) from error
        self.longest = min(_LONGEST, getattr(config, "max_position_embeddings", _LONGEST + 2) - 2)

    def words(self) -> tuple[list[str], np.ndarray]:
        """The whole words of its vocabulary, with their vectors."""
        numbers = range(min(len(self.tokenizer), len(table := self.model.get_input_embeddings().weight)))
        twice = [text.split() for text in self.tokenizer.batch_decode([[n, n] for n in numbers])]
        whole = {n: pair[0] for n, pair in enumerate(twice) if len(pair) == 2 and pair[0].isalpha()}
        return list(whole.values()), table.detach().cpu().numpy()[list(whole)]

    def encode(self, texts: list[str]) -> list[list[int]]:
        whole = [text[: 20 * _LONGEST].encode(errors="replace").decode() for text in texts]  # no lone surrogates
        return self.tokenizer(whole, truncation=True, max_length=self.longest)["input_ids"] if texts else []

    @torch.no_grad()
    def piece_vectors(self, numbers: np.ndarray, config: Config, runtime: Runtime) -> Tensor | None:
        """Its mean output for each word piece as a text of its own, or None if that would take too long."""
        model, marks = self.model.base_model.to(runtime.device).eval(), self.encode([""])[0]
        if model.config.is_encoder_decoder or model.num_parameters(exclude_embeddings=True) * len(numbers) > _MOST_WORK:
            return None
        texts, vectors = torch.tensor([[*marks[:1], n, *marks[1:]] for n in numbers.tolist()]), []
        with show_progress("Word pieces") as bar, runtime.autocast(config):
            for batch in (batches := texts.to(runtime.device).split(_PIECE_BATCH)):
                began = time.monotonic()
                vectors.append(model(input_ids=batch).last_hidden_state.mean(1).to("cpu", torch.bfloat16))
                bar.reach(len(vectors) / len(batches))
                needed = (time.monotonic() - began) * (len(batches) - len(vectors))
                if len(vectors) > 1 and needed > max(runtime.seconds_left, 0):  # the first batch is always slow
                    return None
        return torch.cat(vectors)


def read_piece_vectors(name: str, numbers: np.ndarray, config: Config, runtime: Runtime) -> Tensor | None:
    try:
        return Encoder(name).piece_vectors(numbers, config, runtime)
    except NotAnEncoder:  # a static model or a decoder: its input vectors are all that it offers
        return None
