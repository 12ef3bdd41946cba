#!/usr/bin/env bash
# Submits a sweep as a Slurm array of shards, and a job that merges their reports into FOLDER/report.json and .html.
#
#   slurm_sweep.sh SHARDS FOLDER [CONFIG] [fmha-bench flags...]
#
# FOLDER and the program (FMHA_BENCH) must be visible from the nodes. SHARD_OPTIONS and MERGE_OPTIONS go to sbatch; a
# shard gets --gpus=1 by default. Submitting again, or a requeue, runs only what is missing. Prints the merge job's id.
set -euo pipefail
# shellcheck source=scripts/lib/program.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib/program.sh"
[[ $# -ge 2 && $1 =~ ^[1-9][0-9]*$ ]] || usage

shards=$1 folder=$(realpath -m "$2")
shift 2
read -ra shard_options <<<"${SHARD_OPTIONS---gpus=1}"
read -ra merge_options <<<"${MERGE_OPTIONS-}"
mkdir -p "$folder"

# The user's words reach each job as arguments, never as text of its script.
cat >"$folder/shard.sbatch" <<'JOB'
#!/usr/bin/env bash
shards=$1 folder=$2 shard=$SLURM_ARRAY_TASK_ID
shift 2
exec "$@" --shard "$shard/$shards" --resume --json "$folder/shard-$shard.json"
JOB
cat >"$folder/merge.sbatch" <<'JOB'
#!/usr/bin/env bash
shards=$1 folder=$2 program=$3 reports=()
for ((shard = 1; shard <= shards; shard++)); do
  for report in "$folder/shard-$shard".json{.partial,}; do
    [[ -f $report ]] && reports+=("$report") && break
  done
done
exec "$program" report "${reports[@]}" --json "$folder/report.json" --html "$folder/report.html"
JOB

array=$(sbatch --parsable --job-name=fmha-bench --array="1-$shards" --output="$folder/shard-%a.log" \
  "${shard_options[@]}" "$folder/shard.sbatch" "$shards" "$folder" "$program" "$@")
sbatch --parsable --job-name=fmha-bench-merge --dependency="afterany:${array%%;*}" --output="$folder/merge.log" \
  "${merge_options[@]}" "$folder/merge.sbatch" "$shards" "$folder" "$program"
