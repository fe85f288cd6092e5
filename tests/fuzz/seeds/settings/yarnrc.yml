enableScripts: false
npmPreapprovedPackages:
  - a
