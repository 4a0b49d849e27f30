#!/usr/bin/env bash
# Copies Debian's copyright file of each library that a link took code from: licenses.sh LINK_MAP FOLDER [ROOT].
# The files refer to the texts of the common licences, so those are copied too.
set -euo pipefail
root=${3:-}
# The package that holds each archive, where that is not the archive's name followed by -dev.
declare -A packages=([libz]=zlib1g-dev [libglib-2.0]=libglib2.0-dev [libpcre2-8]=libpcre2-dev
	[libncursesw]=libncurses-dev [libtinfo]=libncurses-dev)

rm -rf "$2"
mkdir -p "$2"
# The compiler's and glibc's start-up code may be linked into any program, without conditions.
sed -n 's|^/.*/\(lib[^/]*\)\.a(.*|\1|p' "$1" | sort -u | grep -Ev '^lib(gcc.*|.*_nonshared)$' | while read -r library; do
	cp "$root/usr/share/doc/${packages[$library]:-$library-dev}/copyright" "$2/$library.txt"
done
cp /usr/share/common-licenses/{GPL-2,GPL-3,LGPL-2,LGPL-2.1,LGPL-3} "$2/"
