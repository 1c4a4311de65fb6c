"""Rules, violations, scopes and settings. Imports no other part of strictmocks."""
