"""Holds `backend_options` to what each runtime takes, on a machine that may have none of them."""

from __future__ import annotations

import re
from pathlib import Path

from edged.config import backends
from edged.config.chain import model_steps
from edged.config.load import LoadedConfig
from edged.config.mistakes import shown, suggest
from edged.config.perception import Fallback, ModelConfig
from edged.config.scalars import folded
from edged.inference.rknn import CORE_MASK
from edged.inference.tflite import DELEGATE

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
    backends.CPU: (),
    backends.RKNN: (CORE_MASK,),
    backends.TFLITE: (DELEGATE,),
    backends.CUDA: (*_SHARED, *_CUDA.split()),
    backends.TENSORRT: (*_SHARED, *(f"trt_{name}" for name in _TENSORRT.split())),
}
GROWING = {backends.CUDA, backends.TENSORRT}
"""A newer onnxruntime may have more options for these."""
_PRECISION = re.compile(r"[a-z]*\d+")  # such as fp16, bf16 and int8, of which more keep coming


def check_options(loaded: LoadedConfig) -> list[str]:
    """Raises ConfigError for a mistyped option. Returns warnings about those that may be new."""
    warnings = []
    for keys, step in model_steps(loaded.config):
        takers = _takers(step)
        if not takers or (backends.TFLITE in takers and DELEGATE in step.backend_options):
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
    if step.backend != backends.AUTO:
        return [step.backend] if step.backend in KNOWN else []
    return list(backends.BY_SUFFIX.get(Path(step.model).suffix.lower(), backends.NAMES))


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
