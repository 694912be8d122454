# build.sh SOC FOLDER: builds an installer in csrc/build, and has it put vendors/custom into FOLDER.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
cmake -S "$here" -B "$here/build" -DSOC="$1"
cmake --build "$here/build"
version=$(sed -n 's/^version=//p' "$ASCEND_HOME_PATH"/*-linux/ascend_toolkit_install.info)
echo "custom_opp_compiler_version=$version" > "$here/build/package/vendors/custom/version.info"

cat > "$here/build/custom.run" <<'END'
folder=${1#--install-path=}
mkdir -p "$folder"
sed '1,/^exit$/d' "$0" | tar -xm -C "$folder" && chmod 555 "$folder/vendors/custom/op_api/lib"
exit
END
tar -c -C "$here/build/package" vendors >> "$here/build/custom.run"
bash "$here/build/custom.run" --install-path="$2"
