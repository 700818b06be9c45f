"""From format 1 to format 2: the monitor's baselines and alarms."""
