nccltap_add_layer(watch
  SOURCES followed_journal.cpp hang_judge.cpp job_watch.cpp journal_folder.cpp late_ranks.cpp
          outputs.cpp verdict.cpp watch.cpp
  USES nccltap_cli nccltap_live_journal)
