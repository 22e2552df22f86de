"""The code that the docs show, for tests to run."""

import re

from extension import ROOT


def blocks(page, fence):
    return re.findall(rf"^```{re.escape(fence)}\n(.*?)^```", (ROOT / "docs" / page).read_text("utf-8"), re.S | re.M)
