# Arguments: a directory that has problems.tsv, with a name, a family, a formula and the column
# names on each line. It reads column-major doubles from NAME.in, and writes the fitted linear
# predictor to NAME.out.
directory <- commandArgs(trailingOnly = TRUE)[1]
max_gam_rows <- 2000 # Above this, gam takes many times as long as bam for the same result.
for (fields in strsplit(readLines(file.path(directory, "problems.tsv")), "\t")) {
  path <- file.path(directory, fields[1])
  names <- fields[-(1:3)]
  values <- readBin(paste0(path, ".in"), "double", file.size(paste0(path, ".in")) / 8)
  table <- as.data.frame(matrix(values, ncol = length(names), dimnames = list(NULL, names)))
  formula <- as.formula(fields[3])
  model <- if (nrow(table) <= max_gam_rows) {
    mgcv::gam(formula, family = fields[2], data = table, method = "REML")
  } else {
    mgcv::bam(formula, family = fields[2], data = table, discrete = nrow(table) > 1e5)
  }
  writeBin(as.double(model$linear.predictors), paste0(path, ".out"))
}
