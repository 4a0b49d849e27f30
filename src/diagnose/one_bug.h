/* One bug is one finding, whatever lines and layers it touches. */
#pragma once

#include "diagnose/causes.h"

/* Joins the causes of each process that their holders and their `why` show to be one. */
void causes_join_bugs(GArray *causes);
