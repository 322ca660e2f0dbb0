add_library(rdzv_launch STATIC ancestry.cpp hosts.cpp identity.cpp job_plan.cpp launcher.cpp
  layer.cpp nesting.cpp own_variables.cpp pods.cpp secret.cpp sha256.cpp slurm.cpp torch.cpp wording.cpp)
target_include_directories(rdzv_launch PUBLIC ../include)
target_link_libraries(rdzv_launch PUBLIC rdzv_proto)
