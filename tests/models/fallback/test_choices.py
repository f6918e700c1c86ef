import pytest

from edged.config.load import load_config
from edged.core.errors import ConfigError, ModelError
from edged.models.fallback.choices import choices
from harness import devices

CONVERTED = {
    "yolox_nano-256x256.rknn": "yolox",
    "yolox_nano-416x416.rknn": "yolox",
    "yolox_nano.tflite": "yolox",
    "resnet18.rknn": "classifier",
    "resnet18-int8.onnx": "classifier",
    "part.1.onnx": None,
    "._yolox_nano.rknn": "yolox",
}
NPU, CPU = "yolox_nano-416x416.rknn on rknn", "yolox_nano on cpu"


@pytest.fixture
def config_of(tmp_path):
    (folder := tmp_path / "converted").mkdir()
    for name, family in CONVERTED.items():
        (folder / name).touch()
        if family:
            (folder / f"{name}.yaml").write_text(f"family: {family}")

    def load(text):
        (tmp_path / "edged.yaml").write_text(f"cameras: {{a: {{source: rtsp://a/b}}}}\n{text}")
        return load_config(tmp_path / "edged.yaml").config

    return load


def names(section, model_dir=None):
    return [str(choice) for choice in choices(section, model_dir)]


@pytest.mark.parametrize(
    ("detector", "expected"),
    [
        ("{}", [NPU, CPU]),
        ("{fallback: Motion}", [NPU, CPU, "motion"]),
        ("{backend: RKNN, fallback: [CPU, cpu, motion]}", [NPU, CPU, "motion"]),
        ("{backend: CPUExecutionProvider}", [CPU]),
        (
            "{backend: tflite, fallback: cuda}",
            ["yolox_nano.tflite on tflite", "yolox_nano on cuda"],
        ),
        ("{model: converted}", [NPU, "yolox_nano.tflite on tflite"]),
        ("{model: converted, backend: cuda}", ["model.onnx on cuda"]),
        ("{model: a.RKNN, fallback: [yolox_nano]}", ["a.RKNN on rknn", NPU, CPU]),
        (
            "{model: a.rknn, fallback: [{model: b.onnx, backend: AclExecutionProvider}]}",
            ["a.rknn on rknn", "b.onnx on AclExecutionProvider"],
        ),
    ],
)
def test_on_a_rockchip_board(config_of, monkeypatch, tmp_path, detector, expected):
    devices.npu(monkeypatch, tmp_path)
    assert names(config_of(f"detector: {detector}").detector, tmp_path / "converted") == expected


def test_canvases_are_one_choice_and_a_classifier_finds_its_own(config_of, monkeypatch, tmp_path):
    devices.npu(monkeypatch, tmp_path)
    config = config_of("classifiers: {a: {model: converted, labels: car}, b: resnet18}")
    folder = tmp_path / "converted"
    assert choices(config.detector, folder)[0].smaller == (f"{folder}/yolox_nano-256x256.rknn",)
    converted = ["resnet18.rknn on rknn", "resnet18-int8.onnx on cpu"]
    assert names(config.classifiers["a"]) == converted
    assert names(config.classifiers["b"], folder) == [*converted, "resnet18 on cpu"]


def test_auto_leaves_out_what_is_not_installed(config_of, monkeypatch, tmp_path):
    detector = config_of("detector: {backend_options: {device_id: 1}}").detector
    assert names(detector, tmp_path / "converted") == [CPU]
    devices.gpu(monkeypatch, tmp_path)
    placements = [choice.placement for choice in choices(detector, None)]
    expected = [("tensorrt", {"device_id": "1"}), ("cuda", {}), ("cpu", {})]
    assert [(each.backend, each.options) for each in placements] == expected


def test_a_folder_without_a_model_is_refused(config_of):
    with pytest.raises(ModelError, match="holds no detector"):
        names(config_of("detector: .").detector)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("detector: {backend: tensorRTT}", "Did you mean 'tensorrt'"),
        ("detector: {backend: NPU}", "NPU is `rknn`"),
        ("detector: {fallback: [gpu]}", "GPU is `tensorrt` or `cuda`"),
        ("detector: {model: a.rknn, fallback: [cpu]}", "cpu cannot run a.rknn"),
        ("detector: {fallback: [motion, cpu]}", "nothing can follow"),
        ("detector: {model: motion, fallback: [cpu]}", "nothing can follow"),
        ("detector: {fallback: [cdua]}", "Did you mean 'cuda'"),
        ("classifiers: {a: {fallback: [motion]}}", "'motion' is neither"),
    ],
)
def test_mistakes(config_of, text, message):
    with pytest.raises(ConfigError, match=message):
        config_of(text)
