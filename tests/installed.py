"""Install the package as users do, with only what it requires, and use it.

This downloads packages, so it is a script (``make installed``) and not a test.
"""

import os
import re
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
AFTERWARDS = """
import importlib.util, pathlib, sys
import xarray as xr

package = pathlib.Path(blm.__file__).parent
assert package.is_relative_to(sys.prefix) and (package / "py.typed").exists()
assert not any(map(importlib.util.find_spec, ["dask", "pyarrow"]))
assert sum(bool(importlib.util.find_spec(name)) for name in ["h5netcdf", "netCDF4"]) == 1
plt.style.use("bayeslm.notes")
post.to_netcdf("post.nc")
loaded = xr.load_dataset("post.nc")
xr.testing.assert_identical(blm.predict(loaded, penguins), blm.predict(post, penguins))
name = "esp\\u00e8ce \\u79cd"  # SciPy's engine could not write it
grouped = blm.fit("body_mass_g ~ 1", penguins.dropna().rename(columns={"species": name}), by=name)
grouped.to_netcdf("grouped.nc")
xr.testing.assert_equal(xr.load_dataset("grouped.nc"), grouped)
"""


def run(*command, cwd):
    subprocess.run(command, cwd=cwd, check=True, env=os.environ | {"MPLBACKEND": "agg"})


def main():
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)[1]
    with tempfile.TemporaryDirectory() as folder:
        run("git", "clone", "--quiet", ROOT, "source", cwd=folder)
        run(sys.executable, "-m", "build", "--quiet", "--outdir", ".", "source", cwd=folder)
        venv.create(Path(folder, "env"), with_pip=True)
        python = Path(folder, "env", "Scripts" if os.name == "nt" else "bin", "python")
        for source in (*Path(folder).glob("*.whl"), f"git+{ROOT.as_uri()}"):
            run(python, "-m", "pip", "install", "--quiet", source, cwd=folder)
            run(python, "-c", example + AFTERWARDS, cwd=folder)
            run(python, "-m", "pip", "uninstall", "--quiet", "--yes", "bayeslm", cwd=folder)
            print(f"The README's example runs after installing {source}")


if __name__ == "__main__":
    main()
