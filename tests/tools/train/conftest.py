import pytest

from edged.models.classifying.scorer import load_backbone
from harness.models import resnet18_file


@pytest.fixture(scope="session")
def backbone():
    resnet18_file()
    return load_backbone(None)
