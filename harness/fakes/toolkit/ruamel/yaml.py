"""As much of the toolkit's YAML library as edged uses, for files that the fake wrote."""

import json


class YAML:
    def load(self, path):
        return json.loads(path.read_text())

    def dump(self, content, path):
        path.write_text(json.dumps(content))
