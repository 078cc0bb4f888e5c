# Sets `next` to the program that this shim stands for: the one of its name that follows it on PATH, or else the first.
next= passed=
IFS=:
for folder in $PATH; do
  candidate=$folder/${0##*/}
  if [ "$candidate" -ef "$0" ]; then
    passed=1
  elif [ -f "$candidate" ] && [ -x "$candidate" ]; then
    [ -n "$passed" ] && next=$candidate && break
    next=${next:-$candidate}
  fi
done
unset IFS
[ -n "$next" ] || { echo "${0##*/}: command not found" >&2; exit 127; }
