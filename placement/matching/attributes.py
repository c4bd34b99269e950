from placement.cluster.attributes import AttributeIndex as AttributeIndex
