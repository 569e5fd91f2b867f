import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("VARICAP_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set VARICAP_TEST_DATA to a folder of real COCO and Flickr8k files")
    return Path(folder)
