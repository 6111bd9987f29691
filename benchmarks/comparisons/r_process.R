# Arguments: a script that defines `fit_model(tolerance)`, a file of column-major doubles, the
# comma-separated names of all columns and of the categorical ones, and that script's `settings`.
# Each line of standard input is a tolerance to fit with, "write" to replace the file with the
# fitted means, or "wait". Each is answered with one line.
arguments <- commandArgs(trailingOnly = TRUE)
path <- arguments[2]
column_names <- strsplit(arguments[3], ",")[[1]]
category_names <- strsplit(arguments[4], ",")[[1]]
settings <- arguments[-(1:4)]
values <- readBin(path, "double", file.size(path) / 8)
table <- as.data.frame(
  matrix(values, ncol = length(column_names), dimnames = list(NULL, column_names))
)
source(arguments[1])

input <- file("stdin", "r")
while (length(request <- readLines(input, 1))) {
  if (request == "write") {
    writeBin(as.double(fitted(model)), path)
  } else if (request != "wait") {
    model <- fit_model(as.double(request))
  }
  cat("done\n")
  flush(stdout())
}
