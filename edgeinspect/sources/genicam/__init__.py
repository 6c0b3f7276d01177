"""What all GenICam cameras share, whichever library drives them: features, triggers, outputs and frame counters."""
