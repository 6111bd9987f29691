# A script for r_process.R. Its settings are the formula, the loss and the number of threads.
suppressPackageStartupMessages(library(mgcv))
formula <- as.formula(settings[1])
family <- if (settings[2] == "squared") gaussian() else poisson()
for (name in category_names) table[[name]] <- factor(table[[name]])

# The smoothing parameters have no optimum in common with gradfit's, so the tolerance is mgcv's own.
fit_model <- function(tolerance) {
  bam(formula, family, table, discrete = TRUE, nthreads = as.integer(settings[3]))
}
