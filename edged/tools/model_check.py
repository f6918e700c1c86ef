"""Holds the models that a config names to their manifests, without taking an accelerator."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from edged.config import models
from edged.config.load import LoadedConfig
from edged.config.models import (
    BY_SUFFIX,
    CPU,
    TFLITE,
    ClassifierConfig,
    DetectorConfig,
    Fallback,
    ModelConfig,
)
from edged.config.normalise import model_steps
from edged.config.problems import shown, suggest
from edged.config.scalars import folded
from edged.config.schema import Config
from edged.core.errors import ModelError
from edged.models.backends.opening import why_not_installed
from edged.models.backends.rknn import CORE_MASK
from edged.models.backends.session import Placement
from edged.models.backends.tflite import DELEGATE
from edged.models.classifying.scorer import load_scorer
from edged.models.detecting.layouts import require_labels
from edged.models.fallback.choices import choices
from edged.models.identity import identify, is_backbone

ON_THE_CPU = {".onnx": CPU, ".tflite": TFLITE}

_SHARED = ("device_id", "has_user_compute_stream", "user_compute_stream")
_CUDA = """arena_extend_strategy cudnn_conv_algo_search cudnn_conv_use_max_workspace
    cudnn_conv1d_pad_to_nc1d do_copy_in_default_stream enable_cuda_graph
    enable_skip_layer_norm_strict_mode fuse_conv_bias gpu_external_alloc gpu_external_empty_cache
    gpu_external_free gpu_mem_limit prefer_nhwc sdpa_kernel tunable_op_enable
    tunable_op_max_tuning_duration_ms tunable_op_tuning_enable use_ep_level_unified_stream
    use_tf32"""
_TENSORRT = """auxiliary_streams bf16_enable build_heuristics_enable builder_optimization_level
    context_memory_sharing_enable cuda_graph_enable detailed_build_log dla_core dla_enable
    dump_ep_context_model dump_subgraphs engine_cache_enable engine_cache_path engine_cache_prefix
    engine_decryption_enable engine_decryption_lib_path engine_hw_compatible ep_context_embed_mode
    ep_context_file_path extra_plugin_lib_paths force_sequential_engine_build force_timing_cache
    fp16_enable int8_calibration_table_name int8_enable int8_use_native_calibration_table
    layer_norm_fp32_fallback load_user_initializer max_partition_iterations max_workspace_size
    min_subgraph_size onnx_model_folder_path op_types_to_exclude preview_features profile_max_shapes
    profile_min_shapes profile_opt_shapes sparsity_enable tactic_sources timing_cache_enable
    timing_cache_path weight_stripped_engine_enable"""
KNOWN = {
    models.CPU: (),
    models.OPENCL: (),
    models.RKNN: (CORE_MASK,),
    models.TFLITE: (DELEGATE,),
    models.CUDA: (*_SHARED, *_CUDA.split()),
    models.TENSORRT: (*_SHARED, *(f"trt_{name}" for name in _TENSORRT.split())),
}
GROWING = {models.CUDA, models.TENSORRT}
"""A newer onnxruntime may have more options for these."""
_PRECISION = re.compile(r"[a-z]*\d+")  # such as fp16, bf16 and int8, of which more keep coming


def check_models(config: Config) -> list[str]:
    """Raises ModelError as a start would. Returns warnings about what could not be checked."""
    model_dir = config.model_folder
    warnings = []
    for section in _sections(config):
        for source, has_delegate in dict(_files(section, model_dir)).items():
            if obstacle := _obstacle(source, has_delegate):
                warnings.append(f"the model {source} is not checked: {obstacle}")
            else:
                _check(source, section)
    return warnings


def _sections(config: Config) -> Iterator[ModelConfig]:
    yield config.detector
    yield from config.classifiers.values()
    for model in dict.fromkeys(camera.gate.model for camera in config.cameras.values()):
        if model:
            yield ClassifierConfig(model=model)


def _files(section: ModelConfig, model_dir: Path | None) -> Iterator[tuple[Path, bool]]:
    models = [section.model, *(step.model for step in section.fallback)]
    if not model_dir and not any(map(os.path.isabs, models)):
        return  # only built-in models: finding the choices would load runtimes for nothing
    for choice in choices(section, model_dir):
        for source in map(Path, (choice.model, *choice.smaller)):
            if source.suffix.lower() in BY_SUFFIX:
                yield source, "delegate" in choice.placement.options


def _obstacle(source: Path, has_delegate: bool) -> str | None:
    if not os.path.isfile(source):  # noqa: PTH113  (Path's raises for a closed folder)
        return "there is no such file"
    if has_delegate:
        return "it may need its delegate, which a running daemon would hold"
    backend = ON_THE_CPU.get(source.suffix.lower())
    return why_not_installed(backend) if backend else None


def _check(source: Path, section: ModelConfig) -> None:
    identity = identify(source)
    detects = isinstance(section, DetectorConfig)
    if detects == (identity.manifest.family == "classifier"):
        wanted, found = ("detector", "classifier") if detects else ("classifier", "detector")
        raise ModelError(f"{source} is not a {wanted}, but a {found}.")
    if detects:
        require_labels(source, identity.manifest, identity.class_count)
    elif source.suffix.lower() in ON_THE_CPU and not is_backbone(str(source)):
        load_scorer(str(source), Placement(ON_THE_CPU[source.suffix.lower()])).close()


def check_options(loaded: LoadedConfig) -> list[str]:
    """Holds `backend_options` to what each runtime takes, on a machine that may have none of them.

    Raises ConfigError for a mistyped option. Returns warnings about those that may be new.
    """
    warnings = []
    for keys, step in model_steps(loaded.config):
        takers = _takers(step)
        if not takers or (models.TFLITE in takers and DELEGATE in step.backend_options):
            continue  # only that provider or delegate knows its options
        known = list(dict.fromkeys(name for taker in takers for name in KNOWN[taker]))
        for name, value in step.backend_options.items():
            place = (*keys, "backend_options", name)
            if name not in known:
                who = "no backend has an" if len(takers) > 1 else f"{takers[0]} has no"
                message = f"{who} option {shown(name, 'of this name')}"
                meant = [each for each in known if _is_slip(name, each)]
                advice = suggest(name, meant or known)
                if meant or GROWING.isdisjoint(takers):
                    raise loaded.error(place, message, advice)
                warnings.append(str(loaded.error(place, f"{message} that edged knows of", advice)))
            elif name == CORE_MASK and not _is_number(value):
                raise loaded.error(place, f"{shown(value)} is not a number", "Write 1, 2, 4 or 7.")
    return warnings


def _takers(step: ModelConfig | Fallback) -> list[str]:
    """The backends that may get these options, on whichever board the config is for."""
    if step.backend != models.AUTO:
        return [step.backend] if step.backend in KNOWN else []
    return list(models.BY_SUFFIX.get(Path(step.model).suffix.lower(), models.NAMES))


def _is_slip(name: str, option: str) -> bool:
    """Whether it is one keystroke away. Real options are as alike as `min` and `max`."""
    typed, real = (folded(each).removeprefix("trt") for each in (name, option))
    same_precision = _PRECISION.findall(name.lower()) == _PRECISION.findall(option)
    return same_precision and not _shortenings(typed).isdisjoint(_shortenings(real))


def _shortenings(word: str) -> set[str]:
    return {word[:cut] + word[cut + 1 :] for cut in range(len(word) + 1)}


def _is_number(text: str) -> bool:
    try:
        int(text or "0", 0)
    except ValueError:
        return False
    return True
