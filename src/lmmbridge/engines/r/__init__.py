"""lme4, nlme and geepack, in an R process of their own."""
