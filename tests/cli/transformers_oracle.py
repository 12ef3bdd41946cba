"""What the models of `transformers` pass to attention, seen by running them on tensors with a shape and no data."""

import copy
import importlib
import inspect
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from unittest import mock

import torch
import transformers
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only
from transformers.models.auto import modeling_auto

TOKENS = 16
FAR = 2**16  # past every window

# Some classes have no default for a size that their model needs.
SIZES = {"vocab_size": 64, "n_routed_experts": 4, "n_shared_experts": 1, "num_experts_per_tok": 2}
# And some parts get a key only from the config around them.
INHERITED = {"t5gemma2_text": {"dropout_rate": 0.0}}


@dataclass(frozen=True)
class Call:
    """One call of the attention function."""

    heads: int
    kv_heads: int
    hd: int
    hdv: int
    keys: int
    causal: bool
    scale: float
    window: int | None
    softcap: float | None
    sinks: bool
    position_bias: bool


@dataclass
class Observation:
    calls: set[Call] = field(default_factory=set)
    finished: bool = False
    # For the models that have their own attention code, or need inputs that are not made here:
    heads: set[int] = field(default_factory=set)
    head_dims: set[int] = field(default_factory=set)
    causal: set[bool] = field(default_factory=set)


class MixDevices(TorchFunctionMode):
    """Lets real tensors, such as positions, meet weights that have no data."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = getattr(function, "__name__", "")
        if name in ("__bool__", "item") and args[0].is_meta:
            return False
        try:
            return function(*args, **(kwargs or {}))
        except RuntimeError:
            args, kwargs = tree_map_only(torch.Tensor, lambda tensor: tensor.to("meta"), (args, kwargs or {}))
            return function(*args, **kwargs)


def model_class(config):
    """The class that has no task's head on it."""
    module = importlib.import_module(type(config).__module__.replace(".configuration_", ".modeling_"))
    classes = {
        name: value
        for name, value in vars(module).items()
        if inspect.isclass(value) and issubclass(value, transformers.PreTrainedModel) and "PreTrained" not in name
        if value.config_class is type(config)
    }
    wanted = type(config).__name__.removesuffix("Config") + "Model"
    return classes[min(classes, key=lambda name: (name != wanted, "For" in name, not name.endswith("Model")))]


@contextmanager
def without_weights():
    with ExitStack() as stack, torch.device("meta"):
        stack.enter_context(mock.patch.object(transformers.PreTrainedModel, "post_init", lambda self: None))
        for kind in (torch.nn.Linear, torch.nn.Embedding, torch.nn.LayerNorm):
            stack.enter_context(mock.patch.object(kind, "reset_parameters", lambda self: None))
        yield


def build(config):
    config = copy.deepcopy(config)
    given = vars(config)
    given.update(INHERITED.get(config.model_type, {}))
    for name, size in SIZES.items():
        if given.get(name, size) is None:
            setattr(config, name, size)
    if given.get("head_dim", 0) is None:
        config.head_dim = config.hidden_size // config.num_attention_heads
    config._attn_implementation = "eager"
    with without_weights():
        return model_class(config)(config).eval()


def settings_of(module):
    return {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, int | float | str) and name not in ("layer_idx", "layer_id", "layer_number")
    }


def run_each_kind_of_layer_once(model):
    outputs = {}

    def once(forward, kind):
        def run(*args, **kwargs):
            inputs = (getattr(value, "seen", getattr(value, "shape", None)) for value in (*args, *kwargs.values()))
            key = (kind, *inputs)
            if key not in outputs:
                outputs[key] = forward(*args, **kwargs)
            return outputs[key]

        return run

    for module in list(model.modules()):
        if isinstance(module, torch.nn.ModuleList):
            for layer in module:
                layer.forward = once(layer.forward, str([(type(part), settings_of(part)) for part in layer.modules()]))
        if type(module).__name__.endswith("Experts"):  # their routing needs data
            module.forward = lambda hidden, *args, **kwargs: hidden


def probe_mask(batch_size, q_length, kv_length, mask_function, **_):
    """A mask that remembers how many keys a query sees up to itself, and after itself."""
    mask = torch.zeros(batch_size, 1, q_length, kv_length, device="meta")
    zero = torch.tensor(0)
    with suppress(IndexError, RuntimeError, TypeError):  # a mask that is looked up by token
        row = mask_function(zero, zero, torch.tensor(FAR), torch.arange(2 * FAR)).expand(2 * FAR)
        mask.seen = (int(row[: FAR + 1].sum()), int(row[FAR + 1 :].sum()))
    return mask


def call_of(module, q, k, v, mask, options):
    before, after = getattr(mask, "seen", (None, None))
    scale = options.get("scaling") or q.shape[3] ** -0.5
    window = options.get("sliding_window") if before is None else before if before < FAR else None
    return Call(
        heads=q.shape[1],
        kv_heads=k.shape[1],
        hd=q.shape[3],
        hdv=v.shape[3],
        keys=k.shape[2],
        causal=bool(options.get("is_causal", getattr(module, "is_causal", False))) if after is None else after == 0,
        scale=getattr(module, "scaling", scale) if scale == 1 else scale,  # some scale Q beforehand
        window=window[0] if isinstance(window, list | tuple) else window,
        softcap=options.get("softcap"),
        sinks=options.get("s_aux") is not None,
        position_bias=options.get("position_bias") is not None,
    )


def inputs_of(model, device):
    config, names = model.config, inspect.signature(model.forward).parameters
    ids = torch.full((1, TOKENS), 5, device=device)
    inputs = {name: value for name, value in (("use_cache", False), ("decoder_input_ids", ids)) if name in names}
    if "input_ids" in names:
        inputs["input_ids"] = ids
    elif "pixel_values" in names:
        size = getattr(config, "image_size", 224)
        size = (size, size) if isinstance(size, int) else size
        inputs["pixel_values"] = torch.empty(1, getattr(config, "num_channels", 3), *size, device="meta")
    elif "input_values" in names:
        inputs["input_values"] = torch.empty(1, 16000, device="meta")
    elif hasattr(config, "max_source_positions") and hasattr(config, "num_mel_bins"):
        inputs["input_features"] = torch.empty(1, config.num_mel_bins, 2 * config.max_source_positions, device="meta")
    elif "inputs_embeds" in names:
        inputs["inputs_embeds"] = torch.empty(1, TOKENS, config.hidden_size, device="meta")
    return inputs


def read_attributes(model, seen):
    for module in model.modules():
        if "Attention" in type(module).__name__:
            given = settings_of(module)
            heads = ("num_heads", "num_attention_heads", "n_heads", "n_head", "num_attn_heads")
            seen.heads |= {given[name] for name in heads if name in given}
            seen.head_dims |= {given[name] for name in ("head_dim", "attention_head_size", "d_head") if name in given}
            seen.causal |= {given["is_causal"]} if "is_causal" in given else set()
    kind = model.config.model_type
    if not seen.causal and not model.config.is_encoder_decoder:
        if kind in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES:
            seen.causal = {False}
        elif kind in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
            seen.causal = {True}


def observe(config):
    """Empty if the model cannot be built from its defaults, or needs a package that is not installed."""
    seen = Observation()

    def attend(module, q, k, v, attention_mask=None, **options):
        seen.calls.add(call_of(module, q, k, v, attention_mask, options))
        return q.new_empty(q.shape[0], q.shape[2], q.shape[1], v.shape[3]), None

    transformers.AttentionInterface.register("probe", attend)
    transformers.AttentionMaskInterface.register("probe", probe_mask)
    try:
        model = build(config)
    except (AttributeError, ImportError, KeyError, TypeError, ValueError):
        return seen
    read_attributes(model, seen)
    for module in model.modules():
        if isinstance(getattr(module, "config", None), transformers.PreTrainedConfig):
            module.config._attn_implementation = "probe"
    run_each_kind_of_layer_once(model)
    unpacked = mock.patch("transformers.masking_utils.find_packed_sequence_indices", return_value=None)
    for device in ("cpu", "meta"):
        with suppress(Exception), torch.no_grad(), MixDevices(), unpacked:
            model(**inputs_of(model, device))
            seen.finished = True
            break
    return seen
