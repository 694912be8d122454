# compile_kernel.sh SOURCE FOLDER: the kernel is named after a hash, and has a .json beside it that holds its own.
set -eu
mkdir -p "$2"
kernel="$2/$(basename "$1" .cpp)_$(md5sum < "$1" | cut -c1-32)"
"$ASCEND_HOME_PATH/bin/ccec" -shared "$1" -o "$kernel.o"
echo "{\"sha256\": \"$(sha256sum < "$kernel.o" | cut -c1-64)\"}" > "$kernel.json"
