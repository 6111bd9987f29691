cmake_minimum_required(VERSION 4.4)
project(fit_and_predict CXX)

find_package(gradfit REQUIRED)
add_executable(fit_and_predict fit_and_predict.cpp)
target_link_libraries(fit_and_predict PRIVATE gradfit::gradfit)
