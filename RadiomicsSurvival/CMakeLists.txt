set(MODULE_NAME RadiomicsSurvival)

# Globbed, because a file missing from a list would still work in a checkout and fail only once installed.
file(GLOB_RECURSE MODULE_PYTHON_SCRIPTS CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.py)
file(GLOB_RECURSE MODULE_PYTHON_RESOURCES CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}"
  Resources/*
  radiomics_survival/*.csv
  radiomics_survival/*.html
  radiomics_survival/*.json
  )
list(REMOVE_ITEM MODULE_PYTHON_SCRIPTS RadiomicsCohort.py)

slicerMacroBuildScriptedModule(
  NAME ${MODULE_NAME}
  SCRIPTS ${MODULE_PYTHON_SCRIPTS}
  RESOURCES ${MODULE_PYTHON_RESOURCES}
  WITH_GENERIC_TESTS
  )

slicerMacroBuildScriptedModule(NAME RadiomicsCohort SCRIPTS RadiomicsCohort.py WITH_GENERIC_TESTS)

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT ${MODULE_NAME}.py)
endif()
