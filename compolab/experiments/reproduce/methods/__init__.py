"""The rival methods on one scoreboard: `compolab reproduce methods`."""
