# ccache runs this around the real compiler on a miss, before it stores anything. See pinguard/steps/compiler_cache.py.
# It is started through a link of its own for each run, beside which that run's FIFOs lie.
veto=${0%.sh}
"$@" || exit
if [ -e "$veto.taken" ]; then
    exec rm -f "$veto.taken"
fi
# Opened both ways first, a FIFO does not wait for a step that has died.
if [ -p "$veto.answers" ]; then
    exec 8<>"$veto.answers" 9<"$veto.answers" 8>&-
    echo 1<>"$veto.questions"
    read -r _ <&9 && exit 0
fi
output= last=
for word; do
    [ "$last" = -o ] && output=$word
    last=$word
done
[ -f "$output" ] && : >"$veto.taken" && rm -f "$output"
