from placement.rules.shortages import shortages as shortages
