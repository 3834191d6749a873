"""Sample inputs and text accessors for tests of `cite` and `report`."""

import striate
from tests.support.synthetic_data import make_textures, simulate_trials

BENCHMARK = "simulated.V1-pls"
DIVNORM_MODEL = "cnn2_divnorm_cifar10"
RELU_MODEL = "cnn2_relu_cifar10"
COMPLEX_CELL_MODEL = "complexcell_mnist"

IMAGES = make_textures(40)
TRIALS = simulate_trials(IMAGES)

# It has the special characters of spreadsheets, LaTeX, HTML and Markdown.
SPECIAL_NAME = r"=a_b & 50% $x^2$ {#1} \input{x} ~é 网 </td><script>document.title='run'</script>|"
# In the format of brain-score.org's export.
LEADERBOARD_CSV = """# Generated on 2026-11-03T10:00:00.000Z (UTC)
# Date from 2020-08-27T10:32:07.000Z to 2026-11-03T10:00:00.000Z
"Rank","Model","Model ID","average_vision","V1","FreemanZiemba2013.V1-pls","Rajalingham2018-i2n"
"1","someone_elses","7","0.47","0.41","0.29","0.56"
"212","cnn2_divnorm_cifar10","2301","0.11",".35","0.251",
"""


def get_methods_text(*sources, **options):
    """Return the methods paragraph without Markdown escapes."""
    return striate.cite(*sources, format="markdown", **options).methods.replace("\\", "")


def list_row_labels(*sources):
    """Return the first cell of each row of the score table."""
    rows = striate.cite(*sources, format="markdown").table.splitlines()[4:]
    return [row.split(" | ")[0].removeprefix("| ").replace("\\", "") for row in rows]
