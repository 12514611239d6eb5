"""From a claim to a guarded decision: attempt limits and the audit log, with no transport."""
