# The doctor's part in this is its way to run a child.
nccltap_add_layer(correlate
  SOURCES correlate.cpp correlated_files.cpp nsys.cpp profiles.cpp
  USES nccltap_cli nccltap_doctor)
target_link_libraries(nccltap_correlate PRIVATE fmt::fmt)
