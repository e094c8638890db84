# A model of parallel training jobs that writes real journals.
add_library(job_model STATIC job_journals.cpp job_model.cpp job_plan.cpp job_program.cpp job_score.cpp)
target_link_libraries(job_model PUBLIC nccltap_analysis nccltap_journal)

add_executable(score-jobs score_jobs.cpp)
target_link_libraries(score-jobs PRIVATE job_model nccltap_report)
set(seeds 200)
if(NCCLTAP_SANITIZE)
  set(seeds 20)
endif()
# Never tune on these seeds, nor on those that docs/accuracy.md scores: use some below two million.
add_test(NAME seeded_jobs COMMAND score-jobs 2000000 ${seeds})
set_tests_properties(seeded_jobs PROPERTIES LABELS unit TIMEOUT 900)

nccltap_add_unit_test(analysis_tests
  SOURCES arithmetic_test.cpp budget_test.cpp chance_test.cpp findings_test.cpp
          hot_spots_test.cpp made_up_run.cpp step_losses_test.cpp steps_test.cpp stragglers_test.cpp
          tables_test.cpp
  LIBRARIES job_model nccltap_report unit_test_support)

nccltap_add_unit_test(job_model_test SOURCES job_model_test.cpp LIBRARIES job_model)
