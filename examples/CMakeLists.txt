add_executable(classify classify.c)
target_link_libraries(classify PRIVATE assay)

add_executable(custom_operator custom_operator.c)
target_link_libraries(custom_operator PRIVATE assay)

add_executable(embed embed.c)
target_link_libraries(embed PRIVATE assay m)

add_executable(nnfw_run nnfw_run.c)
target_include_directories(nnfw_run PRIVATE ${PROJECT_SOURCE_DIR}/include/assay/nnfw)
target_link_libraries(nnfw_run PRIVATE assay)

add_executable(mnist mnist.c)
target_link_libraries(mnist PRIVATE assay)

add_executable(resnet_verify resnet_verify.c)
target_link_libraries(resnet_verify PRIVATE assay)

add_executable(conv_property conv_property.c)
target_link_libraries(conv_property PRIVATE assay m)

add_custom_target(examples DEPENDS classify custom_operator embed nnfw_run mnist resnet_verify conv_property)
