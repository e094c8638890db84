"""Prints, for each rank in a folder, HolisticTraceAnalysis's percentage of hidden communication."""

import json
import sys

from hta.trace_analysis import TraceAnalysis

if __name__ == "__main__":
    analysis = TraceAnalysis(trace_dir=sys.argv[1], include_last_profiler_step=True)
    overlap = analysis.get_comm_comp_overlap(visualize=False)
    print(json.dumps(overlap.sort_values("rank")["comp_comm_overlap_pctg"].tolist()))
