#!/usr/bin/env bash
# Packs the files installed in WORK/root, for `make deb`: pack-deb.sh WORK VERSION OUTPUT_FOLDER.
set -euo pipefail
umask 022
version=$2
output=$(realpath "$3")
if ! command -v dpkg-shlibdeps >/dev/null; then
	echo "making a package needs dpkg-shlibdeps: apt-get install dpkg-dev" >&2
	exit 1
fi
cd "$1"
strip --strip-debug root/usr/bin/memleak-gpu
gzip -9n root/usr/share/man/man1/memleak-gpu.1
mkdir debian root/DEBIAN
touch debian/control # dpkg-shlibdeps will not start without one
depends=$(dpkg-shlibdeps -O root/usr/bin/memleak-gpu)

cat >root/DEBIAN/control <<END
Package: memleak-gpu
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: ${DEB_MAINTAINER:-Local build <root@localhost>}
Installed-Size: $(du -sk root | cut -f1)
Depends: ${depends#shlibs:Depends=}
Section: devel
Priority: optional
Description: find the line that holds a process's host or GPU memory
 memleak-gpu attaches to a running process, cgroup or container with eBPF,
 shows the native and Python stacks that hold its memory, and says whether
 that is a leak. Stacks need Linux 5.15 or later with BTF; verdicts and
 holders need neither root nor BPF.
END
chmod -R go-w,a+rX root
dpkg-deb --root-owner-group --build root "$output"
