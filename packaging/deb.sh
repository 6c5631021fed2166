#!/usr/bin/env bash
# Usage: SOURCE_DATE_EPOCH=SECONDS [MAINTAINER='NAME <ADDRESS>'] deb.sh FOLDER/NAME_VERSION_ARCH.deb PROGRAM
# Builds that Debian package. Run it from the top of the tree.
set -euo pipefail
export LC_ALL=C
umask 022

package=$1 program=$2
IFS=_ read -r name version arch <<<"$(basename "$package" .deb)"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
root=$scratch/debian/$name

add_config() {
    if [ "$name" = perfmote ]; then
        mkdir -p "$root/etc/perfmote"
        # The example, with nothing set. The unit chooses the user.
        sed -e '/^#.*user/d' -e 's/^[a-z]/#&/' board/perfmote.conf >"$root/etc/perfmote.conf"
    else
        install -D -m 644 packaging/perfmote-collector.default "$root/etc/default/$name"
    fi
}

# dpkg-shlibdeps works only in something that looks like a source package.
library_dependencies() {
    touch "$scratch/debian/control"
    (cd "$scratch" && dpkg-shlibdeps -O "$root/usr/bin/$name") | sed -n 's/^shlibs:Depends=/, /p'
}

write_control() {
    local libraries=
    [ "$name" = perfmote ] || libraries=$(library_dependencies)
    echo "Package: $name"
    echo "Version: $version"
    echo "Architecture: $arch"
    echo "Maintainer: ${MAINTAINER:-The perfmote project}"
    echo "Installed-Size: $(find "$root/usr" "$root/etc" -type f -printf '%s\n' | awk '{ sum += int($1 / 1024) + 1 } END { print sum }')"
    echo "Depends: passwd$libraries"
    [ "$name" = perfmote ] || dpkg-query -W -f 'Built-Using: ${source:Package} (= ${source:Version})\n' libiberty-dev
    cat "packaging/debian/$name.control"
}

packaging/install.sh "$name" "$root" /usr "$program"
gzip -9 --no-name "$root/usr/share/man/man1/$name.1"
add_config

mkdir "$root/DEBIAN"
write_control >"$root/DEBIAN/control"
find "$root/etc" -type f -printf '/etc/%P\n' | sort >"$root/DEBIAN/conffiles"
(cd "$root" && find usr -type f | sort | xargs md5sum) >"$root/DEBIAN/md5sums"
for script in postinst prerm postrm; do
    install -m 755 "packaging/debian/$script.sh" "$root/DEBIAN/$script"
done

find "$root" -exec touch --date "@$SOURCE_DATE_EPOCH" {} +
mkdir -p "$(dirname "$package")"
dpkg-deb --root-owner-group -Zxz --build "$root" "$package" >/dev/null
