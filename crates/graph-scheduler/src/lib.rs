//! Orders the ops of a DAG to use little memory, with a proven lower bound.
