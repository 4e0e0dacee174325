# These loop over every weight of a model.
set_source_files_properties(src/quant/weights.cpp src/quant/weight_walk.cpp src/quant/feedback.cpp
                            src/quant/weight_sketch.cpp src/quant/channel_scaling.cpp
                            PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
