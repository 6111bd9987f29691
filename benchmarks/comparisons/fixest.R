# A script for r_process.R. Its settings are the formula and the loss.
formula <- as.formula(settings[1])
for (name in category_names) table[[name]] <- as.integer(table[[name]])
fixest::setFixest_nthreads(0)
fixest::setFixest_notes(FALSE)

fit_model <- function(tolerance) {
  tolerance <- max(tolerance, 1e-11) # fixest rejects a smaller one.
  if (settings[2] == "squared") {
    fixest::feols(formula, table, vcov = "iid", fixef.rm = "none", fixef.tol = tolerance)
  } else {
    fixest::fepois(formula, table, vcov = "iid", fixef.rm = "none", fixef.tol = tolerance,
                   glm.tol = tolerance)
  }
}
