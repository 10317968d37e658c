"""Models, adapters and tokenizers from a folder or the hub. None runs code unless asked to."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import torch
import transformers

from mia.errors import InputError, MiaError, first_line

Head = Literal["AutoModel", "AutoModelForCausalLM", "AutoModelForSequenceClassification"]

RUN_CODE = "If you trust its source, give run_code=True or --run-code-in-model."
_MOST_IN_FLOAT32 = 2e9  # weights; a larger model keeps the precision of its file


@contextmanager
def _loading(what: str, name: str | Path) -> Iterator[None]:
    logs = transformers.utils.logging
    verbosity, had_bars = logs.get_verbosity(), logs.is_progress_bar_enabled()
    logs.set_verbosity_error()
    if Path(name).is_dir():  # a download keeps its bars
        logs.disable_progress_bar()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except MiaError:
        raise
    except Exception as error:  # a damaged or missing file can raise nearly any
        if "trust_remote_code" in str(error):
            raise InputError(f"The {what} {name} needs code of its own. {RUN_CODE}") from error
        raise InputError(
            f"Cannot load the {what} '{name}': {first_line(error)} Give a folder that "
            "save_pretrained wrote, or a name on the Hugging Face Hub."
        ) from error
    finally:
        logs.set_verbosity(verbosity)
        if had_bars:
            logs.enable_progress_bar()


def adapter_config(name: str | Path) -> Any:
    """None for a whole model."""
    with _loading("model", name):
        if not transformers.utils.find_adapter_config_file(str(name)):
            return None
        import peft

        return peft.PeftConfig.from_pretrained(str(name))


def classifies(name: str | Path) -> bool:
    if adapter := adapter_config(name):
        return adapter.task_type == "SEQ_CLS"
    with _loading("model", name):
        config = transformers.PreTrainedConfig.get_config_dict(str(name))[0]
    return any("SequenceClassification" in kind for kind in config.get("architectures") or ())


def model_of(
    name: str | Path, head: Head, run_code: bool = False, is_whole: bool = False, **options: Any
) -> Any:
    """With `is_whole`, no weight may be missing from the file."""
    with _loading("model", name):
        model, loaded = getattr(transformers, head).from_pretrained(
            str(name),
            dtype="auto",
            trust_remote_code=run_code,
            use_kernels=False,  # they are code from the hub
            output_loading_info=True,
            **options,
        )
    if is_whole and (missing := sorted(loaded["missing_keys"])):
        raise InputError(
            f"{name} lacks {len(missing):,} of the weights of a {type(model).__name__}, such as "
            f"{missing[0]}. Save the whole trained model with save_pretrained."
        )
    return model.float() if is_small(model) else model


def is_small(model: Any) -> bool:
    """Enough for float32, in which the shape of a batch hardly changes the answers."""
    is_plain = not getattr(model, "is_quantized", False)
    return is_plain and sum(map(torch.numel, model.parameters())) <= _MOST_IN_FLOAT32


def with_adapter(base: Any, name: str | Path) -> Any:
    import peft

    with _loading("adapter", name):
        weights = peft.load_peft_weights(str(name), "cpu")
        own, ending = base.get_input_embeddings(), _embedding_name(base)
        for key, saved in weights.items():  # tokens may have been added for the tuning
            if ending in key and saved.shape[1:] == own.weight.shape[1:] and "lora" not in key:
                base.resize_token_embeddings(len(saved), mean_resizing=False)
        model = peft.PeftModel.from_pretrained(base, str(name))
    if any(".lora_B." in key for key in weights) and not any(
        weight.any() for key, weight in model.named_parameters() if ".lora_B." in key
    ):
        raise InputError(
            f"The adapter {name} changes nothing in {base.name_or_path}. It is untrained, or its "
            "layers are not this model's: give the base that it was tuned on."
        )
    return model


def head_of_adapter(name: str | Path) -> dict[str, Any]:
    """A classifier's adapter holds its last layer, and so says how many classes there are."""
    import peft

    with _loading("adapter", name):
        weights = peft.load_peft_weights(str(name), "cpu")
    last = (".classifier.weight", ".score.weight", ".classifier.out_proj.weight")
    sizes = [len(weight) for key, weight in weights.items() if key.endswith(last)]
    return {"num_labels": sizes[0]} if sizes else {}


def _embedding_name(model: Any) -> str:
    own = model.get_input_embeddings()
    return next(name for name, layer in model.named_modules() if layer is own)


def tokenizer_of(*names: str | Path | None, run_code: bool = False) -> Any:
    """That of the first which has one."""
    for name in filter(None, names):
        with _loading("tokenizer", name):
            # Without its files, transformers makes up an empty one.
            if any(
                transformers.utils.cached_file(
                    str(name), file, _raise_exceptions_for_missing_entries=False
                )
                for file in ("tokenizer_config.json", "tokenizer.json")
            ):
                return transformers.AutoTokenizer.from_pretrained(
                    str(name), trust_remote_code=run_code
                )
    raise InputError(
        "No tokenizer was saved with the model. Give the one that it was trained with, as "
        "tokenizer= or --tokenizer."
    )


@contextmanager
def borrowed(*modules: Any) -> Iterator[None]:
    """In evaluation mode. Afterwards they are as they were, which PEFT does not see to."""
    modes = [(layer, layer.training) for module in modules for layer in module.modules()]
    trained = [(w, w.requires_grad) for module in modules for w in module.parameters()]
    for module in modules:
        module.eval()
    try:
        yield
    finally:
        for layer, mode in modes:
            layer.training = mode
        for weight, requires in trained:
            weight.requires_grad = requires
