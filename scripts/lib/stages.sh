# shellcheck shell=bash
# Runs named stages one after another, whether or not the earlier ones failed.

stage_results=()
failed_stages=()

# stage NAME COMMAND...
stage() {
  local name=$1 started=$SECONDS status verdict=ok
  shift
  echo "== $name"
  # Not `if COMMAND` or `COMMAND ||`: either would switch off `set -e` inside the stage.
  set +e
  (
    set -e
    "$@"
  )
  status=$?
  set -e
  if ((status != 0)); then
    verdict=FAILED
    failed_stages+=("$name")
  fi
  stage_results+=("$(printf '%-14s %-6s %4d s' "$name" "$verdict" $((SECONDS - started)))")
}

# Prints each stage's verdict and time, and fails if any stage did.
summarise_stages() {
  echo "== summary"
  printf '%s\n' "${stage_results[@]}"
  ((${#failed_stages[@]} == 0))
}
