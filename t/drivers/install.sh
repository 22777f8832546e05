#!/bin/sh
# usage: install.sh FOLDER DRIVER
# Installs an OpenCL driver, unless FOLDER has it. Only FOLDER/vendors/DRIVER tells the loader of it,
# so no other program gets a new device. Libraries that Debian's drivers need go into the system.
set -eu
mkdir -p "$1"
folder=$(cd "$1" && pwd) driver=$2
vendors=$folder/vendors/$driver prefix=$folder/$driver
test ! -f "$vendors/$driver.icd" || exit 0

die() {
    echo "cannot install $driver: $*" >&2
    exit 1
}

as_root() {
    if test "$(id -u)" = 0; then "$@"; else sudo "$@"; fi
}

# Each from_ function leaves the driver's own vendor files in $prefix/etc/OpenCL/vendors.
from_debian() {
    command -v apt-get >/dev/null || die "it needs Debian's or Ubuntu's apt-get"
    rm -rf "$prefix" && mkdir "$prefix" && cd "$prefix"
    apt-get download -q "$1" || { as_root apt-get update -q && apt-get download -q "$1"; }
    as_root env DEBIAN_FRONTEND=noninteractive apt-get satisfy -q -y --no-install-recommends \
        -o DPkg::Lock::Timeout=300 "$(dpkg-deb --field ./*.deb Depends)"
    dpkg-deb --extract ./*.deb .
    rm ./*.deb
}

from_conda_forge() {
    conda=$(command -v micromamba || command -v mamba || command -v conda) ||
        die 'it needs micromamba, mamba or conda'
    "$conda" create -q -y -p "$prefix" --override-channels -c conda-forge "$1"
}

case $driver in
pocl) icd=pocl.icd && from_debian pocl-opencl-icd ;;
pocl7) icd=pocl.icd && from_conda_forge pocl-cpu=7.1 ;;
intel) icd=intel-ocl-cpu.icd && from_conda_forge intel-opencl-rt ;;
rusticl) icd=rusticl.icd && from_debian mesa-opencl-icd ;;
*) die 'the drivers are pocl, pocl7, intel and rusticl' ;;
esac

# Debian's files name a library without its folder.
library=$(cat "$prefix/etc/OpenCL/vendors/$icd")
for unpacked in "$prefix"/usr/lib/*/"$library"; do
    test ! -f "$unpacked" || library=$unpacked
done
mkdir -p "$vendors"
echo "$library" >"$vendors/$driver.icd"
