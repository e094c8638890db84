# A model of parallel training jobs that writes real journals.
add_library(job_model STATIC job_journals.cpp job_model.cpp job_plan.cpp job_program.cpp job_score.cpp)
target_link_libraries(job_model PUBLIC nccltap_analysis nccltap_journal)

add_executable(score-jobs score_jobs.cpp)
target_link_libraries(score-jobs PRIVATE job_model)
