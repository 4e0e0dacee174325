# These loops see every element of every observed tensor.
set_source_files_properties(src/calib/histogram.cpp src/calib/channels.cpp
                            PROPERTIES COMPILE_OPTIONS -O3)
