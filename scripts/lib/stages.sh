# shellcheck shell=bash
# Runs named stages one after another, whether or not the earlier ones failed, and jobs beside them.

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

declare -A job_pids=() last_in_lane=()
job_logs=

# in_background LANE NAME COMMAND...
# A lane runs its jobs in turn. Those of the lane `idle` get only the CPU time that is left over, so
# that they do not disturb tests which read the clock.
in_background() {
  local lane=$1 name=$2 previous=${last_in_lane[$1]:-}
  shift 2
  if [[ -z $job_logs ]]; then
    job_logs=$(mktemp -d)
    trap 'rm -rf "$job_logs"' EXIT
  fi
  (
    # A background job would otherwise ignore Ctrl-C.
    trap - INT QUIT
    [[ -z $previous ]] || tail --pid "$previous" --sleep-interval 0.2 --follow /dev/null
    [[ $lane != idle ]] || chrt --idle --pid 0 "$BASHPID" || true
    set +e
    (
      set -e
      "$@"
    )
    echo $? >"$job_logs/$name.status"
  ) >"$job_logs/$name.log" 2>&1 &
  job_pids[$name]=$!
  last_in_lane[$lane]=$!
}

# await NAME
# Waits for that job, prints its output, and gives its status.
await() {
  tail --pid "${job_pids[$1]}" --sleep-interval 0.2 --lines +1 --follow --retry "$job_logs/$1.log" \
    2>/dev/null
  [[ $(<"$job_logs/$1.status") == 0 ]]
}
