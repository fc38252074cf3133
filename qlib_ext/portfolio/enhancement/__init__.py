"""Index enhancement: scores become a portfolio that stays close to an index. Only ``optimiser`` imports cvxpy."""
